"""Where Kafka is, how to get in, and what is promised on the way through."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from monitor.config.base import Duration, Secret, Section
from monitor.config.notify import is_web_address

# Kafka allows 249 characters, and internal topics add a suffix to the group's name.
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]+$", max_length=230)]


class Tls(Section):
    enabled: bool | None = Field(None, description="Encrypt connections. Unset: on if any file below is named.")
    ca: Path | None = Field(None, description="PEM file of authorities to trust. Unset: the system's.")
    certificate: Path | None = Field(None, description="PEM client certificate, if the brokers ask for one.")
    key: Path | None = Field(None, description="PEM private key of that certificate.")
    key_password: Secret | None = Field(None, description="Password of that key, if it has one.")

    @model_validator(mode="after")
    def _paired(self) -> Self:
        if (self.certificate is None) != (self.key is None):
            raise ValueError("give both certificate and key, or neither")
        return self

    @property
    def on(self) -> bool:
        return bool(self.ca or self.certificate) if self.enabled is None else self.enabled


class Sasl(Section):
    mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"] = Field(
        "SCRAM-SHA-512", description="PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER or AWS_MSK_IAM."
    )
    username: str | None = Field(None, description="Log in as this user, or with OAUTHBEARER, this client id.")
    password: Secret | None = Field(None, description="That user's password, or that client's secret.")
    token_url: str | None = Field(None, description="For OAUTHBEARER: the token endpoint, for client credentials.")
    token_ca: Path | None = Field(None, description="PEM file of authorities to trust there. Unset: the system's.")
    scope: str | None = Field(None, description="For OAUTHBEARER: the scope to ask for.")
    extensions: dict[str, str] = Field({}, description="For OAUTHBEARER: SASL extensions, sent with the token.")
    region: str | None = Field(None, description="For AWS_MSK_IAM: the cluster's region, such as eu-west-1.")

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if (self.username is None) != (self.password is None):
            raise ValueError("give both username and password, or neither")
        if self.mechanism == "OAUTHBEARER":
            if not (self.username and is_web_address(self.token_url or "")):
                raise ValueError("OAUTHBEARER needs username, password and an http:// or https:// token_url")
        elif self.token_url or self.token_ca or self.scope or self.extensions:
            raise ValueError("token_url, token_ca, scope and extensions need mechanism: OAUTHBEARER")
        if (self.mechanism == "AWS_MSK_IAM") != bool(self.region):
            raise ValueError("give both mechanism: AWS_MSK_IAM and region, or neither")
        if self.region and self.username:
            raise ValueError("AWS_MSK_IAM takes no username: it finds credentials as AWS's own tools do")
        return self

    @property
    def on(self) -> bool:
        return bool(self.username or self.region)


class Kafka(Section):
    brokers: list[str] = Field(["localhost:9092"], min_length=1, description="Bootstrap addresses, as host:port.")
    metrics_topic: Name | Annotated[list[Name], Field(min_length=1)] = Field(
        "metrics", description="The topic to watch, or a list of them."
    )
    alerts_topic: Name = Field("anomalies", description="Where incidents are published.")
    scores_topic: Name | None = Field(None, description="If set, every sample's score is published here.")
    group: Name = Field("outlierd", description="Workers of one group share the work. Internal topics bear its name.")
    keyed: bool = Field(
        False, description="True if each host keeps to one input partition: alerts come sooner and reading scales out."
    )
    delivery: Literal["exactly-once", "at-least-once"] = Field(
        "exactly-once", description="exactly-once, or at-least-once where transactions are not allowed."
    )
    client: Literal["kafka-python", "confluent"] = Field(
        "kafka-python", description="kafka-python, or the faster confluent, which is an optional extra."
    )
    partitions: int = Field(
        6, ge=1, le=1024, description="The most workers that can share the scoring. Fixed at the group's first start."
    )
    hosts_per_partition: int = Field(
        10_000, ge=1, description="The most hosts with models in each of those partitions. It bounds memory."
    )
    session_timeout: Duration = Field(
        10, ge=1, le=300, description="How long a worker may be unheard before others take over its hosts."
    )
    snapshot_interval: Duration = Field(
        1800, ge=1, description="About how often each host's models are saved to Kafka."
    )
    tls: Tls = Field(Tls(), description="Encryption. The brokers' certificates and names are always verified.")
    sasl: Sasl = Field(Sasl(), description="Logging in. It is off unless a username or a region is given.")

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        topics = [*self.metrics_topics, self.alerts_topic, self.scores_topic]
        if len(set(topics)) < len(topics):
            raise ValueError("metrics_topic, alerts_topic and scores_topic must all name different topics")
        if self.sasl.region and not self.tls.on:
            raise ValueError("AWS_MSK_IAM needs tls.enabled: true")
        return self

    @property
    def metrics_topics(self) -> list[str]:
        return [self.metrics_topic] if isinstance(self.metrics_topic, str) else self.metrics_topic

    @property
    def protocol(self) -> str:
        """As both clients spell it."""
        return ("SASL_" if self.sasl.on else "") + ("SSL" if self.tls.on else "PLAINTEXT")
