#include "kinds.cpp"
