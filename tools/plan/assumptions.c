#include "tools/plan/assumptions.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "io/drive_spec.h"
#include "io/units.h"
#include "policy/dealing.h"
#include "tools/settings.h"

typedef status adder(struct assumptions *assumptions, uint64_t value, struct error *error);

static status add_ram(struct assumptions *assumptions, uint64_t bytes, struct error *error)
{
    if (assumptions->machine.ram_bytes && assumptions->machine.ram_bytes != bytes)
        return MISUSE(error, "--assume has ram= twice. Give it once, with all of the machine's RAM.");
    assumptions->machine.ram_bytes = bytes;
    return OK;
}

static status add_card(struct assumptions *assumptions, uint64_t bytes, struct error *error)
{
    struct assumed_machine *machine = &assumptions->machine;
    if (machine->card_count == CARD_LIMIT)
        return MISUSE(error, "sluice takes up to %d cards. Give --assume fewer vram=.", CARD_LIMIT);
    if (bytes > 0)
        machine->vram_bytes[machine->card_count++] = bytes;
    assumptions->has_no_card |= bytes == 0;
    if (assumptions->has_no_card && machine->card_count > 0)
        return MISUSE(error, "--assume has both a card and vram=0, which says that there is none. Leave out one.");
    return OK;
}

static status add_drive(struct assumptions *assumptions, uint64_t bytes_per_s, struct error *error)
{
    if (assumptions->drive_count == DRIVE_LIMIT)
        return MISUSE(error, "sluice takes up to %d drives. Give --assume fewer drive=.", DRIVE_LIMIT);
    assumptions->drive_rates[assumptions->drive_count++] = (double)bytes_per_s;
    assumptions->machine.has_drives = true;
    assumptions->machine.drive_bytes_per_s += (double)bytes_per_s;
    return OK;
}

/* The upper bounds catch a number of megabytes that has no unit, and a drive's size in place of its speed. */
static const struct key {
    const char *name, *meaning, *example;
    bool (*parse)(const char *text, long double *value);
    uint64_t least, most;
    bool takes_zero;
    adder *add;
} keys[] = {
    {"ram", "the machine's RAM", "64G", size_parse, MIB, 15 * KIB *GIB, false, add_ram},
    {"vram", "a card's memory", "8G", size_parse, GIB, 1000 * GIB, true, add_card},
    {"drive", "what a drive reads in a second", "7G", drive_rate_parse, MIB, 100 * GIB, false, add_drive},
};

static status read_value(const struct key *key, const char *text, struct assumptions *assumptions, struct error *error)
{
    long double value;
    if (key->parse(text, &value) && ((value >= key->least && value <= key->most) || (value == 0 && key->takes_zero)))
        return key->add(assumptions, (uint64_t)value, error);
    return MISUSE(error, "--assume %s= takes %s, from %s to %s, not \"%s\". A bare number is GiB; try %s=%s.",
                  key->name, key->meaning, size_flag_below(key->least).text, size_flag_below(key->most).text, text,
                  key->name, key->example);
}

static status read_machines(const char *text, struct assumptions *assumptions, struct error *error)
{
    char *end;
    unsigned long count = strtoul(text, &end, 10);
    if (!isdigit((unsigned char)*text) || *end || count < 1 || count > RANK_LIMIT)
        return MISUSE(error, "--assume machines= takes a number from 1 to %d, not \"%s\".", RANK_LIMIT, text);
    assumptions->machine_count = (unsigned)count;
    return OK;
}

/* "GB" and "GBps" may mean bytes. */
static bool means_bits(const char *ending)
{
    static const char *const plain[] = {"", "bit", "bit/s", "bits", "bits/s", "bE"}, *const terse[] = {"b", "b/s",
                                                                                                       "bps"};
    bool is_known = false;
    for (size_t i = 0; i < COUNT_OF(plain); i++)
        is_known |= strcasecmp(ending, plain[i]) == 0;
    for (size_t i = 0; i < COUNT_OF(terse); i++)
        is_known |= strcmp(ending, terse[i]) == 0;
    return is_known;
}

/* As networks are sold: decimal, and in bits. */
static status read_link(const char *text, struct assumptions *assumptions, struct error *error)
{
    char *unit;
    double rate = strtod(text, &unit);
    rate *= tolower((unsigned char)*unit) == 'm' ? 1e6 : 1e9;
    bool is_known = !*unit || (strchr("GgMm", *unit) && means_bits(unit + 1));
    if (!is_known || !(rate >= 1e6 && rate <= 2e12))
        return MISUSE(error, "--assume link= takes bits a second, from 1Mbit to 2000Gbit, not \"%s\". Try link=10Gbit.",
                      text);
    assumptions->link_bits_per_s = rate;
    return OK;
}

static bool has_key(const char *item, const char *name)
{
    return strncasecmp(item, name, strlen(name)) == 0 && item[strlen(name)] == '=';
}

static status read_item(const char *item, struct assumptions *assumptions, struct error *error)
{
    const char *value = strchrnul(item, '=') + 1;
    for (const struct key *key = keys; key < keys + COUNT_OF(keys); key++)
        if (has_key(item, key->name))
            return read_value(key, value, assumptions, error);
    if (has_key(item, "machines"))
        return read_machines(value, assumptions, error);
    if (has_key(item, "link"))
        return read_link(value, assumptions, error);
    return MISUSE(error,
                  "--assume takes ram=SIZE, vram=SIZE, drive=RATE, machines=N and link=BITS, not \"%s\". Write them "
                  "without spaces, as in --assume ram=64G,vram=8G,drive=7G.",
                  item);
}

static status check_card_flags(const struct arguments *arguments, const struct assumptions *assumptions,
                               struct error *error)
{
    const struct assumed_machine *machine = &assumptions->machine;
    const char *gpu = arguments->gpu ? arguments->gpu : "auto";
    bool is_off = strcmp(gpu, "off") == 0;
    if (is_off && machine->card_count > 0)
        return MISUSE(error, "--gpu off would leave the card of --assume vram= unused. Leave out one of them.");
    if (machine->card_count == 0 && !assumptions->has_no_card)
        return OK;
    if (!is_off && strcmp(gpu, "auto") != 0)
        return MISUSE(
            error, "--gpu %s names cards of this machine, and --assume vram= another's. Leave out one of them.", gpu);
    uint64_t most_bytes = 0;
    for (unsigned c = 0; c < machine->card_count; c++)
        most_bytes = MAX(most_bytes, machine->vram_bytes[c]);
    if (arguments->vram_bytes > most_bytes)
        return MISUSE(
            error, "--vram asks for %s, but --assume gives the machine %s of VRAM. Leave out --vram, or assume more.",
            size_text(arguments->vram_bytes).text, size_text(most_bytes).text);
    return OK;
}

static void set_aside_file(struct arguments *arguments, const struct assumptions *assumptions)
{
    const char *reason = "--assume describes another machine";
    if (assumptions->machine.ram_bytes)
        flag_set_aside(arguments, "ram", reason);
    if (assumptions->machine.card_count > 0 || assumptions->has_no_card) {
        flag_set_aside(arguments, "vram", reason);
        flag_set_aside(arguments, "gpu", reason);
    }
}

status assumptions_read(struct arguments *arguments, struct assumptions *assumptions, struct error *error)
{
    *assumptions = (struct assumptions){.are_given = arguments->assumptions.count > 0};
    for (size_t i = 0; i < arguments->assumptions.count; i++)
        TRY(read_item(arguments->assumptions.items[i], assumptions, error));
    if (!assumptions->machine_count != !assumptions->link_bits_per_s && assumptions->machine_count != 1)
        return MISUSE(error, "--assume takes machines= and link= together, as in --assume machines=4,link=10Gbit.");
    set_aside_file(arguments, assumptions);
    uint64_t ram_bytes = assumptions->machine.ram_bytes;
    if (ram_bytes && arguments->ram_bytes > ram_bytes)
        return MISUSE(error, "--ram asks for %s, but --assume gives the machine %s. Leave out --ram, or assume more.",
                      size_text(arguments->ram_bytes).text, size_text(ram_bytes).text);
    /* The drives of --config stay, for they may hold shards. */
    if (assumptions->drive_count > 0 && flag_was_typed(arguments, "drive"))
        return MISUSE(error,
                      "--drive names drives of this machine, and --assume drive= another's. Leave out one of them.");
    return check_card_flags(arguments, assumptions, error);
}
