FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked

FROM debian:bookworm-slim
# The roots verify Azure and go into the clients' bundle; curl is for the health check.
# Any user may create a data directory under /data, so the image can run under the host's user id.
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl \
    && rm -rf /var/lib/apt/lists/* \
    && install -d -m 1777 /data
COPY --from=build /src/target/release/armtap /usr/local/bin/armtap
USER 10001:10001
ENV ARMTAP_DATA_DIR=/data/armtap
VOLUME /data
EXPOSE 8480 8481
ENTRYPOINT ["armtap"]
CMD ["serve"]
