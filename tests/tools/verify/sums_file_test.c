#include <criterion/criterion.h>

#include "tests/support/scratch.h"
#include "tools/verify/sums_file.h"

#define SUM "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define CAPITALS "0123456789ABCDEF0123456789ABCDEF0123456789ABCDEF0123456789ABCDEF"

static struct error error;

static void assert_reads(const char *bytes, size_t size, const char *name)
{
    struct repository list;
    ASSERT_OK(sums_file_read(scratch_file("SUMS", bytes, size).text, &list, &error));
    cr_assert_eq(list.count, 1, "%s", bytes);
    cr_assert_str_eq(list.files->path, name);
    cr_assert_str_eq(list.files->checksum, SUM);
    repository_free(&list);
}

Test(sums_file, reads_each_tool_s_form)
{
    static const char *const forms[][2] = {
        {SUM "  my model.gguf\n", "my model.gguf"},
        {SUM " *Q4/m.gguf", "Q4/m.gguf"},
        {"\xef\xbb\xbf# " SUM "  old\r\n\r\n" CAPITALS "\tm.gguf  \r\n", "m.gguf"},
        {"\\" SUM "  a\\\\m.gguf\n", "a//m.gguf"},
        {"SHA256 (m (1).gguf) = " SUM "\n", "m (1).gguf"},
        {"SHA2-256(m.gguf)= " SUM "\nMD5 (m.gguf) = 0123456789abcdef0123456789abcdef\n", "m.gguf"},
        {"Algorithm Hash Path\r\n--------- ---- ----\r\nSHA256  " CAPITALS "   C:\\m.gguf\r\n", "C:/m.gguf"},
        {"\"SHA256\",\"" CAPITALS "\",\"m.gguf\"\r\n", "m.gguf"},
        {"| `m.gguf` | " SUM " |\n", "m.gguf"},
        {"m.gguf sha256:" SUM, "m.gguf"},
        {"SHA256: " SUM "\n", ""},
        {SUM "  -\n", ""},
        {SUM, ""},
    };
    for (size_t i = 0; i < COUNT_OF(forms); i++)
        assert_reads(forms[i][0], strlen(forms[i][0]), forms[i][1]);
}

Test(sums_file, reads_utf16)
{
    static const uint16_t text[] = u"\ufeff" SUM "  m.gguf\r\n";
    assert_reads((const char *)text, sizeof text - sizeof *text, "m.gguf");
}

Test(sums_file, other_sums_are_named_as_such)
{
    struct repository list;
    const char *text = "0123456789abcdef0123456789abcdef  m.gguf\n";
    cr_assert_eq(sums_file_read(scratch_file("MD5SUMS", text, strlen(text)).text, &list, &error), FAILED);
    ASSERT_SAYS(error.message, "MD5SUMS holds no SHA-256 sum: its sums have 32 digits");
    repository_free(&list);
}
