import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.hadoop.ha.HAServiceProtocol.RequestSource;
import org.apache.hadoop.ha.HAServiceProtocol.StateChangeRequestInfo;
import org.apache.hadoop.test.GenericTestUtils;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.server.resourcemanager.RMContext;
import org.apache.hadoop.yarn.server.resourcemanager.ResourceManager;

/**
 * Starts a ResourceManager and makes it the active one, which would otherwise take ZooKeeper or an
 * administrator. It creates the file that its argument names once it has room for reservations.
 */
public final class ActiveResourceManager {
  public static void main(String[] arguments) {
    try {
      YarnConfiguration configuration = new YarnConfiguration();
      configuration.set(YarnConfiguration.RM_HA_ID, "active");
      ResourceManager manager = new ResourceManager();
      manager.init(configuration);
      manager.start();
      RMContext context = manager.getRMContext();
      context
          .getRMAdminService()
          .transitionToActive(new StateChangeRequestInfo(RequestSource.REQUEST_BY_USER));
      GenericTestUtils.waitFor(() -> reservableMemory(context) > 0, 100, 300_000);
      Files.createFile(Path.of(arguments[0]));
    } catch (Throwable failure) {
      failure.printStackTrace();
      // The ResourceManager's threads would keep the JVM alive.
      Runtime.getRuntime().halt(1);
    }
  }

  private static long reservableMemory(RMContext context) {
    return context.getReservationSystem().getAllPlans().values().stream()
        .mapToLong(plan -> plan.getTotalCapacity().getMemorySize())
        .sum();
  }
}
