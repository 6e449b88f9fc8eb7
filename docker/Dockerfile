# From the project's root: docker build -f docker/Dockerfile -t pgratchet .

FROM rust:1.95-slim-bookworm AS build
# The crate compiles librdkafka from source.
RUN apt-get update \
    && apt-get install -y --no-install-recommends g++ make pkg-config libcurl4-openssl-dev libssl-dev zlib1g-dev \
    && rm -rf /var/lib/apt/lists/*
WORKDIR /src
COPY . .
# The mounts keep downloaded and compiled dependencies between builds, so an edit recompiles only this crate.
RUN --mount=type=cache,target=/usr/local/cargo/registry,sharing=locked \
    --mount=type=cache,target=/src/target,sharing=locked \
    cargo build --release --locked --all-features --bin pgratchet \
    && install --strip target/release/pgratchet /usr/local/bin/pgratchet

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates tzdata libcurl4 libgcc-s1 libssl3 zlib1g \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --no-create-home --shell /usr/sbin/nologin pgratchet
COPY --from=build /usr/local/bin/pgratchet /usr/local/bin/pgratchet
# By number, so that Kubernetes can tell that it is not root. The service writes no file: run it with --read-only.
USER 10001:10001
ENV PGRATCHET_CONFIG=/etc/pgratchet/pgratchet.toml \
    PGRATCHET_HTTP_LISTEN=0.0.0.0:9464 \
    PGRATCHET_LOG_FORMAT=json
EXPOSE 9464
HEALTHCHECK --interval=15s --timeout=5s --start-period=15s CMD ["pgratchet", "health"]
ENTRYPOINT ["pgratchet"]
CMD ["run"]
