<!-- The Maven artifacts of the stream tests. Each configuration becomes a folder in .dev/kafka. -->
<ivy-module version="2.0" xmlns:m="http://ant.apache.org/ivy/maven">
  <info organisation="silt" module="streams"/>
  <configurations>
    <conf name="broker"/>
    <conf name="debezium"/>
    <conf name="registry"/>
  </configurations>
  <dependencies>
    <dependency org="org.apache.kafka" name="kafka_2.13" rev="4.4.0" conf="broker->default"/>
    <dependency org="org.slf4j" name="slf4j-simple" rev="2.0.17" conf="broker,debezium->default"/>
    <dependency org="io.debezium" name="debezium-embedded" rev="3.7.1.Final" conf="debezium->default"/>
    <dependency org="io.debezium" name="debezium-connector-postgres" rev="3.7.1.Final" conf="debezium->default"/>
    <dependency org="io.debezium" name="debezium-connector-mysql" rev="3.7.1.Final" conf="debezium->default"/>
    <dependency org="io.apicurio" name="apicurio-registry-app" rev="2.3.1.Final" conf="registry->master" transitive="false">
      <artifact name="apicurio-registry-app" type="archive" ext="tar.gz" m:classifier="all"/>
    </dependency>
  </dependencies>
</ivy-module>
