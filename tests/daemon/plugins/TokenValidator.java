import java.util.Base64;
import java.util.Set;
import javax.security.auth.callback.Callback;
import javax.security.auth.callback.UnsupportedCallbackException;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerExtensionsValidatorCallback;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerToken;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallback;
import org.apache.kafka.common.security.oauthbearer.internals.unsecured.OAuthBearerUnsecuredValidatorCallbackHandler;

/** Kafka's validator of unsigned tokens. It also wants one extension, or else a token in the shape of MSK's. */
public class TokenValidator extends OAuthBearerUnsecuredValidatorCallbackHandler {
    private static final String MSK = "https://kafka.eu-west-1.amazonaws.com/?Action=kafka-cluster%3AConnect";

    record Token(String value, Set<String> scope, long lifetimeMs, String principalName, Long startTimeMs)
        implements OAuthBearerToken {}

    @Override
    public void handle(Callback[] callbacks) throws UnsupportedCallbackException {
        switch (callbacks[0]) {
            case OAuthBearerValidatorCallback callback when !callback.tokenValue().contains(".") -> {
                String url = new String(Base64.getUrlDecoder().decode(callback.tokenValue()));
                if (url.startsWith(MSK) && url.contains("X-Amz-Credential=FAKE") && url.contains("X-Amz-Signature=")) {
                    long now = System.currentTimeMillis();
                    callback.token(new Token(callback.tokenValue(), Set.of(), now + 900_000, "iam", now));
                } else {
                    callback.error("invalid_token", null, null);
                }
            }
            case OAuthBearerExtensionsValidatorCallback callback -> {
                String cluster = callback.inputExtensions().map().get("logicalCluster");
                if (!callback.token().principalName().equals("iam") && !"lkc-1".equals(cluster)) {
                    callback.error("logicalCluster", "is not lkc-1");
                }
            }
            default -> super.handle(callbacks);
        }
    }
}
