# Makes afresh what other programs compute, which `make test` compares with. docs/models.md says what this needs.

ORACLE_VENV := $(BUILD)/oracles
ORACLE_PYTHON ?= $(ORACLE_VENV)/bin/python

.PHONY: test-oracles

$(ORACLE_VENV)/bin/python:
	@echo "Installing PyTorch and the other oracles into $(ORACLE_VENV)"
	@python3 -m venv $(ORACLE_VENV) && $(ORACLE_VENV)/bin/pip install --quiet --disable-pip-version-check \
		torch 'transformers==5.27.*' 'mlx-lm==0.32.*' 'mlx[cpu]' 'gguf==0.19.*' 'compressed-tensors==0.21.*' nvidia-modelopt openai-harmony tiktoken || { rm -rf $(ORACLE_VENV); exit 1; }

test-oracles: $(BUILD)/sluice $(filter $(ORACLE_VENV)/%,$(ORACLE_PYTHON)) ## Remake the oracles' fixtures, then test; LLAMA_CPP= names llama.cpp's prefix
	@for script in tests/oracles/make_*.py; do \
		echo "  MAKE  $$script"; \
		SLUICE='$(BUILD)/sluice' LLAMA_CPP='$(LLAMA_CPP)' LLAMA_CPP_GIANTS='$(LLAMA_CPP_GIANTS)' \
			$(ORACLE_PYTHON) $$script || exit 1; \
	done
	@$(MAKE) --no-print-directory test
