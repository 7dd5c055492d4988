#!/usr/bin/env bash
# Runs a command with Nextflow in its PATH:
#
#   tests/nextflow.sh cargo test nextflow -- --include-ignored
#   tests/nextflow.sh bash
#
# It fetches Nextflow from Maven Central into target/nextflow, and installs Maven and ps if they are
# missing, which needs root. Nextflow runs offline, with its local executor.
set -euo pipefail

# Later releases have modules that are not on Maven Central.
version=23.10.1
home=$(cd "$(dirname "$0")/.." && pwd)/target/nextflow/$version

if ! command -v mvn >/dev/null || ! command -v ps >/dev/null; then
  apt-get update --quiet
  DEBIAN_FRONTEND=noninteractive apt-get install --quiet --yes --no-install-recommends maven procps
fi

if [ ! -x "$home/bin/nextflow" ]; then
  mkdir -p "$home/bin"
  cat >"$home/pom.xml" <<EOF
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>skyline</groupId>
  <artifactId>nextflow-for-tests</artifactId>
  <version>1</version>
  <dependencies>
    <dependency>
      <groupId>io.nextflow</groupId>
      <artifactId>nextflow</artifactId>
      <version>$version</version>
    </dependency>
  </dependencies>
</project>
EOF
  mvn --quiet --batch-mode --file "$home/pom.xml" dependency:copy-dependencies -DoutputDirectory=lib
  cat >"$home/bin/nextflow" <<'EOF'
#!/usr/bin/env bash
export NXF_OFFLINE=true NXF_DISABLE_CHECK_LATEST=true NXF_ANSI_LOG=false NXF_HOME=$PWD/.nextflow
opened=(java.lang java.io java.util java.nio.file.spi sun.nio.fs)
opened=("${opened[@]/#/--add-opens=java.base/}")
exec java -Xmx400m -XX:TieredStopAtLevel=1 -XX:+UseSerialGC "${opened[@]/%/=ALL-UNNAMED}" \
  -classpath "$(dirname "$0")/../lib/*" nextflow.cli.Launcher "$@"
EOF
  chmod +x "$home/bin/nextflow"
fi

PATH=$home/bin:$PATH exec "$@"
