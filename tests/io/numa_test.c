#include <criterion/criterion.h>

#include "io/numa.h"
#include "tests/support/fake_system.h"

static struct error error;
static const struct numa_choice automatic = {.kind = NUMA_AUTO}, off = {.kind = NUMA_OFF};

Test(numa, an_absent_node_is_refused_with_those_there_are)
{
    struct numa_choice choice;
    ASSERT_OK(numa_choice_parse("3", 0xb, &choice, &error));
    cr_assert(choice.kind == NUMA_NODE && choice.node == 3);
    ASSERT_OK(numa_choice_parse("off", 0xb, &choice, &error));
    cr_assert_eq(choice.kind, NUMA_OFF);
    static const char *const wrong[] = {"2", "64", "-1", "", "1x"};
    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        cr_assert_eq(numa_choice_parse(wrong[i], 0xb, &choice, &error), MISUSED);
        ASSERT_SAYS(error.message, "auto, off, 0, 1 or 3.");
    }
}

Test(numa, members_spread_over_the_nodes_that_have_processors)
{
    const unsigned cpu_counts[NUMA_NODE_LIMIT] = {8, 0, 8, 16};
    const int expected[] = {0, 0, 2, 2, 3, 3, 3, 3};
    for (unsigned member = 0; member < 8; member++) {
        cr_assert_eq(numa_node_of_member(automatic, cpu_counts, member, 8), expected[member]);
        cr_assert_eq(numa_node_of_member((struct numa_choice){NUMA_NODE, 2}, cpu_counts, member, 8), 2);
        cr_assert_eq(numa_node_of_member((struct numa_choice){NUMA_NODE, 1}, cpu_counts, member, 8), -1);
        cr_assert_eq(numa_node_of_member(off, cpu_counts, member, 8), -1);
        cr_assert_eq(numa_node_of_member(automatic, (unsigned[NUMA_NODE_LIMIT]){0, 4}, member, 8), -1);
    }
}

Test(numa, only_auto_follows_a_device)
{
    fake_file("sys/bus/pci/devices/0000:c1:00.0/numa_node", "1\n");
    fake_file("sys/bus/pci/devices/0000:01:00.0/numa_node", "-1\n");
    struct numa_choice near = numa_near_device(automatic, fake_root().text, "0000:C1:00.0");
    cr_assert(near.kind == NUMA_NODE && near.node == 1);
    cr_assert_eq(numa_near_device(off, fake_root().text, "0000:c1:00.0").kind, NUMA_OFF);
    cr_assert_eq(numa_near_device(automatic, fake_root().text, "0000:01:00.0").kind, NUMA_AUTO);
}
