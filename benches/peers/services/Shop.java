import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.util.concurrent.Executors;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.IntStream;

/** A service that builds, sorts, searches and serialises a catalogue. It prints its port. */
public class Shop {
    static final Pattern WANTED = Pattern.compile("\\d*[13]$");

    static String catalogue() {
        return IntStream.range(0, 8000)
            .mapToObj(number -> "item " + number * 7919 % 5003)
            .sorted()
            .filter(WANTED.asPredicate())
            .map(name -> String.format("{\"name\": \"%s\"}", name))
            .collect(Collectors.joining(", ", "[", "]"));
    }

    static void answer(HttpExchange exchange) throws IOException {
        byte[] body = catalogue().getBytes();
        exchange.sendResponseHeaders(200, body.length);
        exchange.getResponseBody().write(body);
        exchange.close();
    }

    public static void main(String[] arguments) throws IOException {
        HttpServer server = HttpServer.create(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0), 0);
        server.createContext("/", Shop::answer);
        server.setExecutor(Executors.newFixedThreadPool(8));
        server.start();
        System.out.println(server.getAddress().getPort());
    }
}
