#pragma once

/// Marks the library's public symbols; everything else is hidden.
#define LOWBIT_API __attribute__((visibility("default")))
