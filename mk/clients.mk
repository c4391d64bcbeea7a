# Real clients against a server whose model follows a script: the official SDKs and Chromium in `make test`,
# coding agents on demand.

SCRIPTED_SLUICE := $(BUILD)/tests/scripted-sluice
CLIENT_TESTS := $(BUILD)/tests/clients
# The plain and the instrumented builds share them.
CLIENT_VENVS := $(PLAIN_BUILD)/clients
WRAPPED := -Wl,--wrap=sluice_sample,--wrap=pass_run_layer
PREFILL_S ?= 660

.PHONY: test-agents

$(SCRIPTED_SLUICE): $(call objects_of,tools/main.c tests/clients/scripted.c) $(BUILD)/libtools.a $(BUILD)/libsluice.a
	$(call link,$(WRAPPED))

# Where the packages cannot be fetched, the stamp is missing and the tests say that they were skipped.
$(CLIENT_VENVS)/%/installed: tests/clients/%.txt
	@echo "Installing the packages of $< into $(@D)"
	@rm -f $@
	@python3 -m venv $(@D) && $(@D)/bin/pip install --quiet --disable-pip-version-check -r $< && touch $@ || true

$(CLIENT_TESTS): mk/clients.mk $(SCRIPTED_SLUICE) $(CLIENT_VENVS)/sdks/installed
	@printf '#!/bin/sh\nexec tests/clients/run %s %s "$$@"\n' $(CLIENT_VENVS)/sdks $(SCRIPTED_SLUICE) >$@
	@chmod +x $@

test-agents: $(SCRIPTED_SLUICE) $(CLIENT_VENVS)/agents/installed ## Run Claude Code and Codex through an 11-minute prefill
	@unshare --map-root-user --net $(CLIENT_VENVS)/agents/bin/python -B tests/clients/agents.py $< $(PREFILL_S)
