.PHONY: demo

demo: ## Install missing packages, build, download a small real model and stream it from disk
	@scripts/packages install build fetch
	@scripts/packages install page || true
	@$(MAKE) --no-print-directory -j$(JOBS) all
	@scripts/demo $(BUILD)/sluice
