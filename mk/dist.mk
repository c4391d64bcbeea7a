.PHONY: dist deb

ARCHIVE := $(BUILD)/sluice-$(VERSION).tar.gz

dist: ## Pack the last commit's sources as build/sluice-VERSION.tar.gz
	@test -e .git || { echo "make dist packs a commit, so it needs a git clone of sluice." >&2; exit 1; }
	@test -z "$$(git status --porcelain)" || echo "Changes that are not committed are left out." >&2
	@mkdir -p $(BUILD)
	@git -c tar.umask=022 archive --prefix=sluice-$(VERSION)/ --output=$(ARCHIVE) HEAD
	@echo $(ARCHIVE)

deb: ## Install missing packages, build, and pack build/sluice_VERSION_ARCH.deb
	@scripts/packages install build page deb
	@$(MAKE) --no-print-directory -j$(JOBS) all
	@packaging/debian/pack $(BUILD) $(SONAME) $(VERSION)
