#include "tools/pull/blobs.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "engine/format/stores.h"

static bool find_in_cache(const char *cache, const char *checksum, uint64_t size, struct file_path *blob)
{
    struct listing listing = listing_read(cache);
    bool found = false;
    for (size_t i = 0; i < listing.count && !found; i++) {
        struct file_path path = path_format("%s/%s/blobs/%s", cache, listing.entries[i]->d_name, checksum);
        struct stat info;
        found = stat(path.text, &info) == 0 && S_ISREG(info.st_mode) && (uint64_t)info.st_size == size &&
                access(path.text, R_OK) == 0 && realpath(path.text, blob->text);
    }
    listing_release(&listing);
    return found;
}

struct file_path blob_find(const char *checksum, uint64_t size)
{
    struct stores stores;
    stores_list(&stores);
    struct file_path blob;
    for (const struct store *store = stores.items; *checksum && store < stores.items + stores.count; store++)
        if (store->layout == STORE_HUB && find_in_cache(store->folder.text, checksum, size, &blob))
            return blob;
    return (struct file_path){""};
}
