<!-- The Maven artifacts of tests/iceberg. Each configuration becomes a folder in .dev/iceberg/jars. -->
<ivy-module version="2.0" xmlns:m="http://ant.apache.org/ivy/maven">
  <info organisation="silt" module="iceberg"/>
  <configurations>
    <conf name="spark"/>
    <conf name="rest"/>
    <conf name="unity"/>
  </configurations>
  <dependencies>
    <dependency org="org.apache.iceberg" name="iceberg-spark-runtime-4.1_2.13" rev="1.12.0" conf="spark->master" transitive="false"/>
    <dependency org="org.apache.iceberg" name="iceberg-core" rev="1.12.0" conf="rest->default">
      <artifact name="iceberg-core" type="jar" ext="jar"/>
      <artifact name="iceberg-core" type="test-jar" ext="jar" m:classifier="tests"/>
    </dependency>
    <dependency org="org.eclipse.jetty.ee10" name="jetty-ee10-servlet" rev="12.1.12" conf="rest->default"/>
    <dependency org="org.xerial" name="sqlite-jdbc" rev="3.53.4.0" conf="rest->default"/>
    <dependency org="io.unitycatalog" name="unitycatalog-server" rev="0.8.0" conf="unity->default"/>
    <override org="com.linecorp.armeria" rev="1.35.0"/>
  </dependencies>
</ivy-module>
