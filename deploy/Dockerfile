# docker build --file deploy/Dockerfile --tag pillard .
# docker build --file deploy/Dockerfile --tag pillard:salt --target salt .

# Both must be Debian, and the first no newer than the second.
ARG BUILD_IMAGE=rust:1.95-bookworm
ARG BASE_IMAGE=debian:bookworm-slim

FROM ${BUILD_IMAGE} AS build
ARG PROFILE=release
WORKDIR /build
ENV CARGO_PROFILE_RELEASE_STRIP=symbols
COPY Cargo.toml Cargo.lock ./
COPY fuzz fuzz
# The dependencies get a layer of their own, which an edit of the source leaves alone.
RUN mkdir src && touch src/lib.rs && cargo build --profile "$PROFILE" --locked --lib
COPY src src
RUN touch src/lib.rs && cargo install --profile "$PROFILE" --locked --path . --target-dir target --root /out

FROM ${BASE_IMAGE} AS pillard
# ssh refuses to run under a uid that has no account, so libnss-unknown gives each one.
# tini reaps what git and gpg leave behind. Only git commands that pillard never runs need Perl's library.
RUN useradd --uid 10001 --user-group --create-home pillard \
    && chmod 755 /home/pillard \
    && apt-get update \
    && apt-get install --yes --no-install-recommends \
        ca-certificates git gpg gpg-agent libnss-unknown openssh-client tini \
    && rm -rf /var/lib/apt/lists/* /usr/share/perl /usr/lib/*/perl /usr/lib/*/libperl* \
        /usr/share/doc/git* /usr/share/locale/*/LC_MESSAGES/git.mo \
    && git config --system safe.directory '*' \
    && install --directory --mode 1777 /var/cache/pillard
COPY --from=build /out/bin/pillard /usr/local/bin/
ENV HOME=/home/pillard XDG_CACHE_HOME=/var/cache PILLARD_LISTEN=0.0.0.0:8476
USER 10001:10001
EXPOSE 8476
ENTRYPOINT ["tini", "--", "pillard"]
CMD ["serve"]

# Some of what Salt depends on has to be compiled.
FROM ${BASE_IMAGE} AS build-salt
ARG SALT_VERSION=3008.7
ARG SALT_PACKAGES=toml
# Salt's newest patches ask for a certifi that a package mirror may not have yet, so the newest there is taken.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates gcc libc6-dev python3-dev python3-venv \
    && python3 -m venv /opt/salt \
    && /opt/salt/bin/pip install --no-cache-dir --no-deps "salt==${SALT_VERSION}" \
    && sed -n -e '/extra ==/d' -e 's/^Requires-Dist: certifi.*/certifi/p' -e 's/^Requires-Dist: //p' \
        /opt/salt/lib/python*/site-packages/salt-*.dist-info/METADATA > /tmp/requirements.txt \
    && /opt/salt/bin/pip install --no-cache-dir --requirement /tmp/requirements.txt ${SALT_PACKAGES}

FROM pillard AS salt
USER root
RUN apt-get update \
    && apt-get install --yes --no-install-recommends python3 \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build-salt /opt/salt /opt/salt
ENV PILLARD_PYTHON=/opt/salt/bin/python
USER 10001:10001

# Without --target, the last stage is built.
FROM pillard
