import java.io.FileOutputStream;
import java.io.OutputStream;
import java.lang.management.ManagementFactory;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.List;

/**
 * Loads and runs one class after another, whose method names its thread after itself. With
 * "unload" they are collected at once, and with "keep" only their compiled code can be freed.
 */
public class Churn extends ClassLoader {
    static OutputStream comm;
    public static long sum;

    public static void mark(String name) {
        try {
            comm.write(name.getBytes(StandardCharsets.ISO_8859_1));
        } catch (java.io.IOException failure) {
            throw new IllegalStateException(failure);
        }
    }

    public static class Template implements Runnable {
        static void f0000000() {
            mark("f0000000");
            for (int i = 0; i < 400_000; i++) {
                sum = sum * 31 + i;
            }
            mark("between");
        }

        public void run() {
            f0000000();
        }
    }

    Runnable make(String template, int number) throws Exception {
        String named = template.replace("f0000000", String.format("f%07d", number));
        byte[] bytes = named.getBytes(StandardCharsets.ISO_8859_1);
        return (Runnable) defineClass(null, bytes, 0, bytes.length).getConstructor().newInstance();
    }

    static void lasting() {
        mark("lasting");
        for (int i = 0; i < 100_000; i++) {
            sum = sum * 31 + i;
        }
        mark("between");
    }

    public static void main(String[] arguments) throws Exception {
        comm = new FileOutputStream("/proc/thread-self/comm");
        byte[] bytes = Files.readAllBytes(Paths.get("Churn$Template.class"));
        String template = new String(bytes, StandardCharsets.ISO_8859_1);
        List<Runnable> kept = new ArrayList<>();
        double end = Double.parseDouble(arguments[0]) * 1e9;
        for (int number = 1; ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime() < end; number++) {
            kept.add(new Churn().make(template, number));
            kept.get(kept.size() - 1).run();
            lasting();
            if (arguments[1].equals("unload") && number % 4 == 0) {
                kept.clear();
                System.gc();
            }
        }
    }
}
