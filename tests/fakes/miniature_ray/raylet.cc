#include <iostream>

#warning "A newer compiler than Ray's warns about something."

int main() { std::cout << "a miniature raylet" << std::endl; }
