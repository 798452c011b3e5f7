// Memory and tables.

#include <err.h>
#include <stdlib.h>

#include "nic.h"

void *allocate(size_t size) {
	void *memory = calloc(1, size ? size : 1);
	if (!memory) err(1, "calloc");
	return memory;
}

uint32_t table_add(struct table *table, void *item) {
	uint32_t index = 0;
	while (index < table->size && table->slots[index]) index++;
	if (index == table->size && !(table->slots = reallocarray(table->slots, ++table->size, sizeof item))) err(1, "realloc");
	table->slots[index] = item;
	return index;
}

void *table_get(const struct table *table, uint32_t index) { return index < table->size ? table->slots[index] : NULL; }
