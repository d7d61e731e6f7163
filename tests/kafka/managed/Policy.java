import java.util.List;
import java.util.Map;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.AlterConfigPolicy;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Forbids topic settings as managed services do, without saying which. */
public class Policy implements CreateTopicPolicy, AlterConfigPolicy {
    private static final List<String> FORBIDDEN = List.of(
        "segment.bytes", "segment.ms", "min.cleanable.dirty.ratio", "min.insync.replicas", "max.compaction.lag.ms");

    private static void check(String topic, Map<String, String> configs) {
        if (topic.startsWith("__")) return; // Kafka's own
        if (FORBIDDEN.stream().anyMatch(configs::containsKey))
            throw new PolicyViolationException("Not on this plan.");
        if (topic.contains("uncompacted") && "compact".equals(configs.get("cleanup.policy")))
            throw new PolicyViolationException("No compaction on this plan.");
    }

    public void validate(CreateTopicPolicy.RequestMetadata request) {
        check(request.topic(), request.configs());
    }

    public void validate(AlterConfigPolicy.RequestMetadata request) {
        check(request.resource().name(), request.configs());
    }

    public void configure(Map<String, ?> configs) {}

    public void close() {}
}
