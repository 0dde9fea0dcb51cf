#include <iostream>

int main() { std::cout << "a miniature raylet" << std::endl; }
