package example;

import java.io.FileOutputStream;
import java.io.OutputStream;
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.security.MessageDigest;

/** Each way of reaching a method. */
public class Shapes {
    static final int TURNS = 300_000_000;
    static long sum;

    interface Shape {
        int corners();
    }

    static class Circle implements Shape {
        public int corners() {
            return 0;
        }
    }

    static class Triangle implements Shape {
        public int corners() {
            return 3;
        }
    }

    static class Square implements Shape {
        public int corners() {
            return 4;
        }
    }

    static void spin(int turns) {
        for (int i = 0; i < turns; i++) {
            sum = sum * 31 + i;
        }
    }

    static void inlined() {
        spin(2_000);
    }

    static void inliner() {
        inlined();
    }

    static void dispatch(Shape[] shapes) {
        for (int i = 0; i < 3_000; i++) {
            sum += shapes[i % 3].corners();
        }
    }

    static int fibonacci(int n) {
        return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
    }

    static native void down();

    static void up() {
        spin(TURNS);
    }

    static void größe() {
        spin(TURNS);
    }

    static void yielding() {
        spin(TURNS);
        Thread.yield();
        spin(TURNS);
    }

    static void shapes() throws Exception {
        for (int i = 0; i < TURNS / 1_000; i++) {
            inliner();
        }
        Shape[] shapes = {new Circle(), new Triangle(), new Square()};
        for (int i = 0; i < 30_000; i++) {
            dispatch(shapes);
        }
        sum += fibonacci(40);
        down();
        Thread thread = new Thread(Shapes::größe);
        thread.start();
        thread.join();
    }

    static OutputStream comm;

    /** Names its thread after the line that called it. */
    static void atLine() throws Exception {
        comm.write(Integer.toString(new Throwable().getStackTrace()[1].getLineNumber()).getBytes());
        spin(20_000);
        comm.write("between".getBytes());
    }

    static void scattered() throws Exception {
        atLine();
        for (int i = 0; i < 2; i++) {
            atLine();

            if (i == 1) {
                atLine();
            }
        }
        try {
            throw new IllegalStateException();
        } catch (IllegalStateException expected) {
            atLine();
        }
    }

    static void digests() throws Exception {
        MessageDigest digest = MessageDigest.getInstance("SHA-512");
        byte[] block = new byte[1 << 16];
        comm.write("busy".getBytes());
        for (int i = 0; i < 6_000; i++) {
            digest.update(block);
        }
    }

    static int search(String text, String word) {
        return text.indexOf(word);
    }

    static void searches() throws Exception {
        String text = new String(new char[20_000]).replace('\0', 'a');
        String[] words = {"b!", "needle"};
        comm.write("busy".getBytes());
        for (int i = 0; i < 600_000; i++) {
            sum += search(text, words[i % 2]);
        }
    }

    static void handles() throws Throwable {
        MethodHandle handle =
                MethodHandles.lookup().findStatic(Shapes.class, "spin", MethodType.methodType(void.class, int.class));
        comm.write("busy".getBytes());
        for (int i = 0; i < 60_000_000; i++) {
            handle.invokeExact(1);
        }
    }

    public static void main(String[] arguments) throws Throwable {
        comm = new FileOutputStream("/proc/thread-self/comm");
        if (arguments[0].equals("digests")) {
            digests();
        } else if (arguments[0].equals("searches")) {
            searches();
        } else if (arguments[0].equals("handles")) {
            handles();
        } else if (arguments[0].equals("lines")) {
            for (int i = 0; i < 10_000; i++) {
                scattered();
            }
        } else if (arguments[0].equals("virtual")) {
            Runnable task = Shapes::yielding;
            ((Thread) Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, task)).join();
        } else {
            System.load(arguments[0]);
            shapes();
        }
    }
}
