# UNTESTED: no Docker engine has run this file. The image has no CUDA. From the top of the tree:
#   docker build -f packaging/Dockerfile -t sluice .
FROM debian:bookworm-slim AS build
RUN apt-get update && apt-get install -y --no-install-recommends git make
WORKDIR /src
COPY scripts/packages scripts/
RUN scripts/packages install build page deb
COPY . .
RUN make deb

FROM debian:bookworm-slim
RUN --mount=from=build,source=/src/build,target=/build \
    apt-get update && apt-get install -y --no-install-recommends /build/sluice_*.deb && rm -rf /var/lib/apt/lists/* && \
    install -d -m 1777 /data
ENV XDG_CACHE_HOME=/data/cache XDG_DATA_HOME=/data
USER 1000:1000
VOLUME /data
EXPOSE 8080
ENTRYPOINT ["sluice"]
CMD ["serve", "/models", "--host", "0.0.0.0"]
