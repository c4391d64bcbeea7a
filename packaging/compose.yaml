# UNTESTED: no Docker engine has run this file. From the top of the tree:
#   (umask 077; openssl rand -hex 24 >~/.sluice-key)
#   MODEL=/srv/models/Qwen3-30B-A3B-GGUF docker compose -f packaging/compose.yaml up
services:
  sluice:
    build:
      context: ..
      dockerfile: packaging/Dockerfile
    # Other containers call this one by its service name, which the Host check must know.
    command: serve /models --host 0.0.0.0 --allow-host sluice --api-key-file /run/secrets/key
    user: "1000:1000" # who may read the model and the key: see `id`
    ports:
      - "127.0.0.1:8080:8080" # "8080:8080" serves other machines too
    volumes:
      - ${MODEL:?Set MODEL to the folder that holds the model}:/models:ro
      - data:/data
    secrets:
      - key
    mem_limit: 16g # sluice reads this limit and plans within it
    ulimits:
      memlock: -1
    stop_grace_period: 1m # to save the prefixes
    # Docker's seccomp profile refuses io_uring, so sluice reads with threads, to the same result. This lifts the whole
    # profile; a copy of it that allows io_uring_setup, io_uring_enter and io_uring_register is the narrower way.
    # security_opt:
    #   - seccomp=unconfined

volumes:
  data:

secrets:
  key:
    file: ${HOME}/.sluice-key
