<!-- The Hadoop that tests/yarn.sh runs. Nothing is built from this file: Maven only fetches the jars. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>skyline</groupId>
  <artifactId>test-cluster</artifactId>
  <version>1</version>
  <properties>
    <hadoop.version>3.4.1</hadoop.version>
  </properties>
  <dependencyManagement>
    <dependencies>
      <!-- The versions of its libraries that Hadoop itself ships with. -->
      <dependency>
        <groupId>org.apache.hadoop</groupId>
        <artifactId>hadoop-project</artifactId>
        <version>${hadoop.version}</version>
        <type>pom</type>
        <scope>import</scope>
      </dependency>
    </dependencies>
  </dependencyManagement>
  <dependencies>
    <dependency>
      <groupId>org.apache.hadoop</groupId>
      <artifactId>hadoop-minicluster</artifactId>
      <version>${hadoop.version}</version>
    </dependency>
  </dependencies>
</project>
