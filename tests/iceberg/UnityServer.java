// Unity Catalog on loopback. The argument is its port.

import com.linecorp.armeria.server.Server;
import com.linecorp.armeria.server.ServerPort;
import io.unitycatalog.server.UnityCatalogServer;
import java.lang.reflect.Field;
import java.net.InetSocketAddress;

public class UnityServer {
  public static void main(String[] arguments) throws Exception {
    UnityCatalogServer catalog =
        UnityCatalogServer.builder().port(Integer.parseInt(arguments[0])).build();
    // It has no setting for its address, and would listen on all.
    Field server = UnityCatalogServer.class.getDeclaredField("server");
    Field address = ServerPort.class.getDeclaredField("localAddress");
    server.setAccessible(true);
    address.setAccessible(true);
    for (ServerPort port : ((Server) server.get(catalog)).config().ports()) {
      address.set(port, new InetSocketAddress("127.0.0.1", port.localAddress().getPort()));
    }
    catalog.start();
    Thread.currentThread().join();
  }
}
