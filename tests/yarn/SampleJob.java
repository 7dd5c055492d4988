import java.io.IOException;
import java.nio.file.Files;
import java.util.ArrayList;
import java.util.List;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.conf.Configured;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.LongWritable;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.mapreduce.Job;
import org.apache.hadoop.mapreduce.Mapper;
import org.apache.hadoop.mapreduce.lib.input.NLineInputFormat;
import org.apache.hadoop.mapreduce.lib.output.NullOutputFormat;
import org.apache.hadoop.util.Tool;
import org.apache.hadoop.util.ToolRunner;

/**
 * A MapReduce job of two maps and a reduce. It takes Hadoop's usual -D options, and these:
 *
 * <ul>
 *   <li>sample.maps: how many maps there are.
 *   <li>sample.heap.mb: how much each map keeps on its heap.
 *   <li>sample.seconds: for how long it keeps that.
 *   <li>sample.property: a system property without which a map fails.
 * </ul>
 */
public final class SampleJob extends Configured implements Tool {
  public static final class HoldingMapper extends Mapper<LongWritable, Text, LongWritable, Text> {
    @Override
    protected void map(LongWritable offset, Text line, Context context)
        throws IOException, InterruptedException {
      Configuration settings = context.getConfiguration();
      String property = settings.get("sample.property");
      if (property != null && System.getProperty(property) == null) {
        throw new IOException("the JVM was not given -D" + property);
      }
      List<byte[]> held = new ArrayList<>();
      while (held.size() < settings.getInt("sample.heap.mb", 0)) {
        held.add(new byte[1 << 20]);
      }
      Thread.sleep(1000L * settings.getInt("sample.seconds", 1));
      context.write(new LongWritable(held.size()), line);
    }
  }

  @Override
  public int run(String[] arguments) throws Exception {
    java.nio.file.Path input = Files.createTempFile(java.nio.file.Path.of(""), "input", ".txt");
    Files.writeString(input, "line\n".repeat(getConf().getInt("sample.maps", 2)));

    Job job = Job.getInstance(getConf());
    job.setInputFormatClass(NLineInputFormat.class);
    NLineInputFormat.addInputPath(job, new Path(input.toUri()));
    job.setMapperClass(HoldingMapper.class);
    job.setOutputFormatClass(NullOutputFormat.class);
    return job.waitForCompletion(true) ? 0 : 1;
  }

  public static void main(String[] arguments) throws Exception {
    System.exit(ToolRunner.run(new SampleJob(), arguments));
  }
}
