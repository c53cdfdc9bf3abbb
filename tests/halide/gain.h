// A header of the generators, which a build must watch too.
#define GAIN 2
