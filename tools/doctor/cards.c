/* The graphics cards: those that CUDA opens, and those that only the bus shows. */
#include "io/sysfs.h"
#include "io/units.h"
#include "tools/doctor/checkup.h"

enum { NVIDIA_VENDOR = 0x10de, DISPLAY_CLASS = 3 };

/* An idle card slows its link down, so only the width tells. Returns how many cards there are. */
static unsigned check_bus(json_t *findings, const char *root)
{
    static const struct remedy narrow = {"Experts reach the card more slowly, in proportion to the lanes.",
                                         "Try the slot nearest to the processor.", NULL};
    unsigned count = 0;
    struct sysfs_text device;
    for (size_t i = 0; *(device = sysfs_find(root, "sys/bus/pci/devices/*", i)).text; i++) {
        if (sysfs_number(device.text, "vendor", 0) != NVIDIA_VENDOR ||
            (unsigned)sysfs_number(device.text, "class", 0) >> 16 != DISPLAY_CLASS)
            continue;
        count++;
        struct pcie_link link, best;
        pcie_read_links(device.text, &link, &best);
        if (link.width > 0 && link.width < best.width)
            finding_add(findings, LEVEL_NOTE, &narrow, "An NVIDIA card has %u of its %u PCIe lanes.", link.width,
                        best.width);
    }
    return count;
}

static void check_card(json_t *findings, const struct machine *machine, unsigned card)
{
    struct backend *backend;
    struct error refusal;
    if (machine->open_card(card, &backend, &refusal) == OK) {
        finding_add(findings, LEVEL_OK, NULL, "%s has %s free. sluice uses it only if given --gpu %u.", backend->name,
                    size_text(backend->device_bytes).text, card);
        backend->ops->destroy(backend);
        return;
    }
    struct remedy remedy = {"The card neither computes nor adds its memory to the cache. Models still run on the CPU.",
                            refusal.message, "nvidia-smi; nvcc --version"};
    finding_add(findings, LEVEL_WARNING, &remedy, "NVIDIA card %u cannot be used.", card);
}

void check_cards(json_t *findings, const struct machine *machine)
{
    json_t *of_bus = json_array();
    unsigned seen_count = check_bus(of_bus, machine->root), count = machine->count_cards();
    if (count == 0 && seen_count == 0)
        finding_add(findings, LEVEL_OK, NULL,
                    "No NVIDIA card was found, and sluice uses no other kind. The CPU computes.");
    /* Opening the first says why the driver shows none. */
    for (unsigned card = 0; card < MAX(count, MIN(seen_count, 1)); card++)
        check_card(findings, machine, card);
    json_array_extend(findings, of_bus);
    json_decref(of_bus);
}
