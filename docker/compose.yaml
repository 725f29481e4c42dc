# Two hospitals, a trustee and a researcher on one host, with four Besu validators.
# No port is published. docs/deployment.md says how to use it, and what has not been run.
name: coprime

x-image: &image
  image: coprime
  pull_policy: never
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-validator: &validator
  image: hyperledger/besu:25.8.0
  restart: unless-stopped
  depends_on:
    genesis: {condition: service_completed_successfully}

x-besu: &besu
  BESU_GENESIS_FILE: /chain/genesis.json
  BESU_STATIC_NODES_FILE: /chain/static-nodes.json
  BESU_DATA_PATH: /var/lib/besu
  BESU_DISCOVERY_ENABLED: "false"
  BESU_MIN_GAS_PRICE: "0"
  BESU_SYNC_MIN_PEERS: "1"
  BESU_RPC_HTTP_ENABLED: "true"
  BESU_RPC_HTTP_HOST: 0.0.0.0
  BESU_RPC_HTTP_API: ETH,NET,WEB3
  BESU_HOST_ALLOWLIST: validator-1,validator-2,validator-3,validator-4

# Each daemon runs its member's Kubo, and the trustee's also runs the Flower hub.
x-daemon: &daemon
  <<: *image
  restart: unless-stopped
  stop_grace_period: 1m
  command: [node, run, --relay-folder, /relay]
  networks: [chain, members]
  depends_on:
    found: {condition: service_completed_successfully}
  healthcheck:
    test:
      - CMD
      - python
      - -c
      - import urllib.request as web; web.urlopen("http://127.0.0.1:9470/healthz")

# A relay has another user, and sees neither a home, nor a Kubo's API, nor the chain.
x-relay: &relay
  <<: *image
  restart: unless-stopped
  user: relay
  working_dir: /home/relay
  command: [node, relay, /relay]
  networks: [members]
  depends_on: [trustee]

x-in-memory: &in-memory
  driver_opts: {type: tmpfs, device: tmpfs, o: "uid=10001,gid=10001,mode=0750,size=1m"}

services:
  genesis:
    <<: *image
    build: {context: .., dockerfile: docker/Dockerfile}
    pull_policy: build
    entrypoint: [python, /opt/coprime/setup/genesis.py, /chain]
    command: [172.28.0.11, 172.28.0.12, 172.28.0.13, 172.28.0.14]
    volumes: ["chain:/chain"]
    network_mode: none

  validator-1:
    <<: *validator
    environment:
      <<: *besu
      BESU_NODE_PRIVATE_KEY_FILE: /chain/validator-1.key
      BESU_P2P_HOST: 172.28.0.11
    volumes: ["chain:/chain:ro", "validator-1:/var/lib/besu"]
    networks: {chain: {ipv4_address: 172.28.0.11}}

  validator-2:
    <<: *validator
    environment:
      <<: *besu
      BESU_NODE_PRIVATE_KEY_FILE: /chain/validator-2.key
      BESU_P2P_HOST: 172.28.0.12
    volumes: ["chain:/chain:ro", "validator-2:/var/lib/besu"]
    networks: {chain: {ipv4_address: 172.28.0.12}}

  validator-3:
    <<: *validator
    environment:
      <<: *besu
      BESU_NODE_PRIVATE_KEY_FILE: /chain/validator-3.key
      BESU_P2P_HOST: 172.28.0.13
    volumes: ["chain:/chain:ro", "validator-3:/var/lib/besu"]
    networks: {chain: {ipv4_address: 172.28.0.13}}

  validator-4:
    <<: *validator
    environment:
      <<: *besu
      BESU_NODE_PRIVATE_KEY_FILE: /chain/validator-4.key
      BESU_P2P_HOST: 172.28.0.14
    volumes: ["chain:/chain:ro", "validator-4:/var/lib/besu"]
    networks: {chain: {ipv4_address: 172.28.0.14}}

  found:
    <<: *image
    # It tries again until the chain makes blocks.
    restart: on-failure
    entrypoint: [/opt/coprime/setup/found.sh, /members, "http://validator-1:8545"]
    command: []
    networks: [chain]
    depends_on: [validator-1, validator-2, validator-3, validator-4]
    volumes:
      - trustee:/members/trustee
      - north:/members/north
      - south:/members/south
      - researcher:/members/researcher

  trustee:
    <<: *daemon
    volumes: ["trustee:/member", "trustee-relay:/relay"]

  trustee-relay:
    <<: *relay
    volumes: ["trustee-relay:/relay"]

  north:
    <<: *daemon
    volumes: ["north:/member", "north-relay:/relay"]

  north-relay:
    <<: *relay
    volumes: ["north-relay:/relay"]

  south:
    <<: *daemon
    volumes: ["south:/member", "south-relay:/relay"]

  south-relay:
    <<: *relay
    volumes: ["south-relay:/relay"]

  researcher:
    <<: *daemon
    command: [node, run]
    volumes: ["researcher:/member"]

networks:
  members:
  chain:
    internal: true
    ipam: {config: [{subnet: 172.28.0.0/24, ip_range: 172.28.0.128/25}]}

volumes:
  chain:
  validator-1:
  validator-2:
  validator-3:
  validator-4:
  trustee:
  north:
  south:
  researcher:
  trustee-relay: *in-memory
  north-relay: *in-memory
  south-relay: *in-memory
