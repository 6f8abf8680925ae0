import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.locks.ReentrantLock;

/** Threads that sleep, wait for two kinds of lock for ever, and idle in a pool. */
public class Waits {
    static final Object MONITOR = new Object();
    static final ReentrantLock LOCK = new ReentrantLock();

    static void enter() {
        synchronized (MONITOR) {
            System.out.println("entered");
        }
    }

    static void acquire() {
        LOCK.lock();
    }

    static long doze() throws InterruptedException {
        long began = System.nanoTime();
        Thread.sleep(500);
        return System.nanoTime() - began;
    }

    public static void main(String[] arguments) throws Exception {
        ExecutorService pool = Executors.newFixedThreadPool(4);
        for (int i = 0; i < 4; i++) {
            pool.submit(() -> {}).get();
        }
        LOCK.lock();
        synchronized (MONITOR) {
            new Thread(Waits::enter).start();
            new Thread(Waits::acquire).start();
            System.out.println();
            System.in.read();
            System.out.println(doze());
            System.in.read();
            Runtime.getRuntime().halt(0);
        }
    }
}
