// Edit distance, in which swapping two neighbouring letters counts once and case not at all.
#include "ir/support/spelling.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST = 64 };

static bool same(char a, char b) { return tolower((unsigned char)a) == tolower((unsigned char)b); }
static int least(int a, int b) { return a < b ? a : b; }

static int distance(const char *a, int m, const char *b, int n) {
  int rows[3][LONGEST + 1] = {{0}};
  for (int j = 0; j <= n; j++) rows[0][j] = j;
  for (int i = 1; i <= m; i++) {
    int *row = rows[i % 3];
    const int *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];
    row[0] = i;
    for (int j = 1; j <= n; j++) {
      row[j] = least(least(above[j], row[j - 1]) + 1, above[j - 1] + !same(a[i - 1], b[j - 1]));
      if (i > 1 && j > 1 && same(a[i - 1], b[j - 2]) && same(a[i - 2], b[j - 1]))
        row[j] = least(row[j], two_above[j - 2] + 1);
    }
  }
  return rows[m % 3][n];
}

void spelling_offer(Spelling *spelling, const char *name) {
  int m = (int)strnlen(spelling->wrong, LONGEST + 1), n = (int)strnlen(name, LONGEST + 1);
  int allowed = least((m + 1) / 3, 3);
  if (m > LONGEST || n > LONGEST || abs(m - n) > allowed) return;
  int found = distance(spelling->wrong, m, name, n);
  if (found > allowed || (spelling->best && found >= spelling->distance)) return;
  spelling->best = name;
  spelling->distance = found;
}

const char *spelling_hint(Arena *arena, const Spelling *spelling) {
  return spelling->best ? arena_format(arena, "; did you mean '%s'?", spelling->best) : "";
}

bool is_identifier(const char *name) {
  if (!*name || isdigit((unsigned char)*name)) return false;
  for (; *name; name++)
    if ((unsigned char)*name >= 128 || (!isalnum((unsigned char)*name) && *name != '_'))
      return false;
  return true;
}
