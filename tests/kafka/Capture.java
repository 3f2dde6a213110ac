import io.debezium.engine.DebeziumEngine;
import io.debezium.engine.format.Json;
import java.io.FileOutputStream;
import java.io.FileReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.Properties;

/** Runs Debezium with the properties of one file, and adds a line for each event to another. */
public class Capture {
  public static void main(String[] files) throws Exception {
    var properties = new Properties();
    properties.load(new FileReader(files[0]));
    var events = new PrintStream(new FileOutputStream(files[1], true), true, StandardCharsets.UTF_8);
    DebeziumEngine.create(Json.class)
        .using(properties)
        .notifying(event -> events.println(event.key() + "\t" + event.value()))
        .using((succeeded, message, cause) -> {
          System.err.println(message);
          System.exit(1);
        })
        .build()
        .run();
  }
}
