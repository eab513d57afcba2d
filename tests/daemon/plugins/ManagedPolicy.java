import java.util.Map;
import java.util.Set;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** The topic rules of a managed service, chosen by the start of the topic's name. */
public class ManagedPolicy implements CreateTopicPolicy {
    @Override
    public void validate(RequestMetadata request) {
        request.configs().forEach((name, value) -> {
            if (refuses(request.topic().split("-")[0], name, value)) {
                throw new PolicyViolationException(name + "=" + value + " is not allowed");
            }
        });
    }

    private static boolean refuses(String service, String name, String value) {
        return switch (service) {
            case "confluent" -> name.equals("min.cleanable.dirty.ratio")
                || name.equals("segment.bytes") && Long.parseLong(value) < 50 << 20;
            case "serverless" -> !Set.of("cleanup.policy", "retention.ms", "retention.bytes").contains(name)
                || name.equals("retention.ms") && Long.parseLong(value) > 86_400_000
                || name.equals("retention.bytes") && value.equals("-1");
            case "uncompacted" -> value.equals("compact");
            default -> false;
        };
    }

    @Override
    public void configure(Map<String, ?> configs) {}

    @Override
    public void close() {}
}
