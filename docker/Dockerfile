# Build from the repository's root: docker build -f docker/Dockerfile -t coprime .
FROM python:3.11-slim AS build
COPY . /source
RUN python -m venv /opt/coprime && /opt/coprime/bin/pip install --quiet /source

FROM python:3.11-slim
COPY --from=ipfs/kubo:v0.40.1 /usr/local/bin/ipfs /usr/local/bin/ipfs
COPY --from=build /opt/coprime /opt/coprime
COPY docker/genesis.py docker/found.sh /opt/coprime/setup/

# The relay shares the daemon's group and nothing else. A home is closed to its group.
RUN useradd --create-home --uid 10001 --user-group coprime \
 && useradd --create-home --uid 10002 --gid coprime relay \
 && install -d -o coprime -g coprime -m 700 /member /members /members/north /members/south /members/trustee /members/researcher \
 && install -d -o coprime -g coprime -m 755 /chain

ENV PATH=/opt/coprime/bin:$PATH COPRIME_HOME=/member/home COPRIME_KEY_FILE=/member/key.json
USER coprime
WORKDIR /home/coprime
ENTRYPOINT ["coprime"]
CMD ["node", "run"]
