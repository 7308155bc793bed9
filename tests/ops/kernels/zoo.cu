#include "zoo.cpp"
