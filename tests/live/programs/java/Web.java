import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.net.InetAddress;
import java.net.InetSocketAddress;

/** A site with one slow method. It prints its port. */
public class Web {
    static long planted() {
        long total = 1;
        for (int number = 1; number < 1_000_000; number++) {
            total += total % number + 1;
        }
        return total;
    }

    static void index(HttpExchange exchange) throws java.io.IOException {
        byte[] body = Long.toString(planted()).getBytes();
        exchange.sendResponseHeaders(200, body.length);
        exchange.getResponseBody().write(body);
        exchange.close();
    }

    public static void main(String[] arguments) throws Exception {
        HttpServer server = HttpServer.create(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0), 0);
        server.createContext("/", Web::index);
        server.start();
        System.out.println(server.getAddress().getPort());
    }
}
