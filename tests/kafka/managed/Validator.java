import javax.security.auth.callback.Callback;
import javax.security.auth.callback.UnsupportedCallbackException;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerExtensionsValidatorCallback;
import org.apache.kafka.common.security.oauthbearer.internals.unsecured.OAuthBearerUnsecuredValidatorCallbackHandler;

/** Kafka's own check of unsigned tokens, and a demand for the extensions that Confluent Cloud needs. */
public class Validator extends OAuthBearerUnsecuredValidatorCallbackHandler {
    @Override
    public void handle(Callback[] callbacks) throws UnsupportedCallbackException {
        super.handle(callbacks);
        for (Callback callback : callbacks)
            if (callback instanceof OAuthBearerExtensionsValidatorCallback extensions) {
                var given = extensions.inputExtensions().map();
                if (!"lkc-1".equals(given.get("logicalCluster"))) extensions.error("logicalCluster", "unknown");
                if (!"pool-1".equals(given.get("identityPoolId"))) extensions.error("identityPoolId", "unknown");
            }
    }
}
