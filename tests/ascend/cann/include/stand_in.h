// Shows that host code finds the toolkit's headers.
#pragma once

#define STAND_IN_RELEASE 9
