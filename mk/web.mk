# The web page is built into the program, with the distribution's copy of the Markdown parser marked.
#
#   make MARKED=/path/to/marked.min.js   another copy, of version 4 or later

MARKED ?= $(firstword $(wildcard $(addprefix /usr/share/javascript/marked/marked,.umd.min.js .min.js .umd.js .js)))
WEB_FILES := $(filter-out %.h,$(wildcard tools/web/*))

TOOL_SOURCES += $(BUILD)/web/files.c

$(BUILD)/web/marked.js: FORCE
	@mkdir -p $(@D)
	@cmp -s $(or $(MARKED),/dev/null) $@ || { cat $(or $(MARKED),/dev/null) >$@ && $(if $(MARKED),true,echo \
		"The web page will show Markdown as plain text: install libjs-marked, or name a marked.min.js with MARKED="); }

$(BUILD)/web/files.c: $(WEB_FILES) $(BUILD)/web/marked.js scripts/embed
	@scripts/embed $(filter-out scripts/%,$^) >$@
