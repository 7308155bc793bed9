#pragma once

#define MULTIPLY(a, b) ((a) * (b))
