#include "guarded.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "check.h"
#include "element.h"

static size_t page_size(void) { return (size_t)sysconf(_SC_PAGESIZE); }

guarded guarded_create(size_t size, bool at_end, int filler) {
    size_t page = page_size();
    size_t pages_size = (size + page - 1) / page * page;
    char *mapping =
        mmap(NULL, pages_size + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(mapping != MAP_FAILED);
    char *pages = mapping + page;
    CHECK(size == 0 || mprotect(pages, pages_size, PROT_READ | PROT_WRITE) == 0);
    if (filler != 0) {
        memset(pages, filler, pages_size);
    }
    return (guarded){at_end ? pages + pages_size - size : pages, pages, pages_size};
}

void guarded_destroy(guarded memory) {
    if (memory.pages != NULL) {
        CHECK(munmap(memory.pages - page_size(), memory.pages_size + 2 * page_size()) == 0);
    }
}

void guarded_forbid_writes(guarded memory) {
    CHECK(memory.pages_size == 0 || mprotect(memory.pages, memory.pages_size, PROT_READ) == 0);
}

bool guarded_holds_only(guarded memory, int filler) {
    return memory.pages_size == 0 ||
           ((unsigned char)memory.pages[0] == filler &&
            memcmp(memory.pages, memory.pages + 1, memory.pages_size - 1) == 0);
}

guarded guarded_tensor(roikit_tensor *view, arrangement order, bool at_end, int filler) {
    int last = view->ndim - 1;
    int64_t stride = order == EVERY_OTHER ? 2 : 1;
    int64_t reach = 0;
    bool is_empty = false;
    for (int place = last; place >= 0; place--) {
        int axis = place;
        if (order == SECOND_AXIS_LAST && place > 0) {
            axis = place == last ? 1 : place + 1;
        }
        view->strides[axis] = order == REVERSED ? -stride : stride;
        reach += (view->shape[axis] - 1) * stride;
        is_empty |= view->shape[axis] == 0;
        stride = stride * view->shape[axis] + (order == PADDED);
    }
    int size = element_size(view->dtype);
    guarded memory = guarded_create(is_empty ? 0 : (size_t)((reach + 1) * size), at_end, filler);
    view->data = memory.data;
    view->byte_offset = order == REVERSED && !is_empty ? reach * size : 0;
    return memory;
}
