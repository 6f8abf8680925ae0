import java.io.FileOutputStream;
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;

/** Two methods that take turns at 3:1, from a line on standard input for so many CPU seconds. */
public class Turns {
    static final ThreadMXBean THREADS = ManagementFactory.getThreadMXBean();
    static long sum;

    static void heavy() {
        long end = THREADS.getCurrentThreadCpuTime() + 3_000_000;
        while (THREADS.getCurrentThreadCpuTime() < end) {
            for (int i = 0; i < 20_000; i++) {
                sum = sum * 31 + i;
            }
        }
    }

    static void light() {
        long end = THREADS.getCurrentThreadCpuTime() + 1_000_000;
        while (THREADS.getCurrentThreadCpuTime() < end) {
            for (int i = 0; i < 20_000; i++) {
                sum = sum * 31 + i;
            }
        }
    }

    public static void main(String[] arguments) throws Exception {
        System.out.println();
        System.in.read();
        try (FileOutputStream name = new FileOutputStream("/proc/thread-self/comm")) {
            name.write("busy".getBytes());
        }
        long end = THREADS.getCurrentThreadCpuTime() + (long) (Double.parseDouble(arguments[0]) * 1e9);
        while (THREADS.getCurrentThreadCpuTime() < end) {
            heavy();
            light();
        }
    }
}
