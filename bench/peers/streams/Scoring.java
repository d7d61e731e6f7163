// The least that a Kafka Streams scorer could do: exactly-once, one owner for each tenant, two running means in
// RocksDB and a half-space forest. It checks nothing, catches no duplicate, learns no judgment and saves no forest.
// java -cp 'libs/*' Scoring.java BROKER TOPIC_PREFIX
import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonToken;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.time.Instant;
import java.util.HashMap;
import java.util.Map;
import java.util.Properties;
import java.util.SplittableRandom;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.processor.api.ContextualProcessor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.Stores;

public class Scoring {
    static final JsonFactory JSON = new JsonFactory();
    static final String STORE = "baselines", SOME_DIGEST = "0123456789abcdef".repeat(4);
    static final double MONTH_SECONDS = 28 * 86_400, FULL_REACH = Math.log(32);

    public static void main(String[] arguments) {
        String prefix = arguments[1];
        var topology = new StreamsBuilder();
        topology.addStateStore(
            Stores.keyValueStoreBuilder(Stores.persistentKeyValueStore(STORE), Serdes.String(), Serdes.ByteArray())
                .withCachingEnabled());
        topology.<String, byte[]>stream(prefix + "transactions")
            .selectKey((account, message) -> new Payment(message).tenant)
            .repartition()
            .process(Scorer::new, STORE)
            .to(prefix + "decisions");

        var settings = new Properties();
        settings.put("bootstrap.servers", arguments[0]);
        settings.put("application.id", prefix + "streams");
        settings.put("state.dir", "rocksdb");
        settings.put("default.key.serde", Serdes.StringSerde.class);
        settings.put("default.value.serde", Serdes.ByteArraySerde.class);
        settings.put("processing.guarantee", "exactly_once_v2");
        // These favour the rate over the latency.
        settings.put("commit.interval.ms", 500);
        settings.put("max.poll.records", 10_000);
        settings.put("producer.batch.size", 1 << 18);
        settings.put("producer.compression.type", "lz4");
        new KafkaStreams(topology.build(), settings).start();
    }

    static class Payment {
        String tenant, id, time, account, counterparty;
        double amount;

        Payment(byte[] message) {
            try (var parser = JSON.createParser(message)) {
                parser.nextToken();
                while (parser.nextToken() == JsonToken.FIELD_NAME) {
                    String field = parser.currentName();
                    parser.nextToken();
                    switch (field) {
                        case "tenant" -> tenant = parser.getText();
                        case "id" -> id = parser.getText();
                        case "time" -> time = parser.getText();
                        case "account" -> account = parser.getText();
                        case "counterparty" -> counterparty = parser.getText();
                        case "amount" -> amount = Math.abs(parser.getDoubleValue());
                        default -> parser.skipChildren();
                    }
                }
            } catch (IOException error) {
                throw new UncheckedIOException(error);
            }
        }
    }

    /** 25 trees of depth 8 over four axes, end to end in flat arrays. */
    static class HalfSpaceTrees {
        static final int WIDTH = 256, SIZE = 25 * WIDTH, WINDOW = 500;
        final byte[] axis = new byte[SIZE];
        final float[] cut = new float[SIZE], reference = new float[SIZE], latest = new float[SIZE];
        int room = WINDOW;

        HalfSpaceTrees(long seed) {
            var random = new SplittableRandom(seed);
            for (int node = 0; node < SIZE; node++) {
                axis[node] = (byte) random.nextInt(4);
                cut[node] = random.nextFloat();
            }
        }

        double scoreAndLearn(double[] point) {
            double company = 0;
            for (int root = 0; root < SIZE; root += WIDTH) {
                int node = 1;
                while (node < WIDTH) {
                    node += node + (point[axis[root + node]] < cut[root + node] ? 0 : 1);
                }
                company += reference[root + node - WIDTH];
                latest[root + node - WIDTH]++;
            }
            if (--room == 0) {
                room = WINDOW;
                for (int leaf = 0; leaf < SIZE; leaf++) {
                    reference[leaf] = 0.98f * reference[leaf] + 0.02f * latest[leaf];
                    latest[leaf] = 0;
                }
            }
            return 1 - company * WIDTH / SIZE / WINDOW;
        }
    }

    static class Scorer extends ContextualProcessor<String, byte[], String, byte[]> {
        final Map<String, HalfSpaceTrees> forests = new HashMap<>();
        final double[] point = new double[4];
        KeyValueStore<String, byte[]> baselines;

        @Override
        public void init(ProcessorContext<String, byte[]> context) {
            super.init(context);
            baselines = context.getStateStore(STORE);
        }

        @Override
        public void process(Record<String, byte[]> record) {
            var payment = new Payment(record.value());
            long second = Instant.parse(payment.time).getEpochSecond();
            compare(0, "a" + payment.tenant + ":" + payment.account, second, payment.amount);
            compare(2, "c" + payment.tenant + ":" + payment.counterparty, second, payment.amount);
            var forest = forests.computeIfAbsent(payment.tenant, tenant -> new HalfSpaceTrees(tenant.hashCode()));
            context().forward(record.withValue(decision(payment, forest.scoreAndLearn(point))));
        }

        /** Sets two coordinates: the amount over the party's decayed mean, and the party's novelty. */
        void compare(int first, String party, long second, double amount) {
            double count = 0, total = 0;
            byte[] stored = baselines.get(party);
            if (stored != null) {
                var before = ByteBuffer.wrap(stored);
                double left = Math.exp(Math.min(before.getLong() - second, 0) / MONTH_SECONDS);
                count = left * before.getDouble();
                total = left * before.getDouble();
            }
            point[first] = total > 0 ? Math.min(Math.log(Math.max(amount * count / total, 1)) / FULL_REACH, 1) : 0;
            point[first + 1] = 1 / (count + 1);
            baselines.put(party, ByteBuffer.allocate(24).putLong(second).putDouble(count + 1).putDouble(total + amount).array());
        }

        static byte[] decision(Payment payment, double score) {
            var bytes = new ByteArrayOutputStream(320);
            try (var json = JSON.createGenerator(bytes)) {
                json.writeStartObject();
                json.writeStringField("tenant", payment.tenant);
                json.writeStringField("id", payment.id);
                json.writeStringField("time", payment.time);
                json.writeNumberField("score", score);
                json.writeNumberField("probability", 0.02 * score);
                json.writeBooleanField("alert", score > 0.99);
                json.writeStringField("fit", SOME_DIGEST);
                json.writeStringField("shape", SOME_DIGEST);
                json.writeEndObject();
            } catch (IOException error) {
                throw new UncheckedIOException(error);
            }
            return bytes.toByteArray();
        }
    }
}
