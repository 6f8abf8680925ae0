public class Spin {
    static long spin(long sum) {
        for (int i = 0; i < 100_000; i++) sum = sum * 31 + (sum >> 7);
        return sum;
    }

    public static void main(String[] arguments) {
        long sum = 1;
        for (int round = 0; round < 8000; round++) sum = spin(sum + round);
        System.out.println(sum);
    }
}
