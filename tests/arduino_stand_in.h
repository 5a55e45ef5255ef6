// As much of an Arduino core as the examples use, for processors that no installed core serves.
// The serial port is standard input and output, and the program ends after LOOPS turns of loop().
#include <ctype.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

class __FlashStringHelper;
#define F(text) ((const __FlashStringHelper *)(text))
#define PROGMEM
#define pgm_read_byte(address) (*(const uint8_t *)(address))
#define pgm_read_word(address) (*(const uint16_t *)(address))
#define pgm_read_dword(address) (*(const uint32_t *)(address))
#define LED_BUILTIN 13

enum { LOW, HIGH, OUTPUT };
enum { A0, A1, A2, A3, A4, A5, A6, A7 };

static unsigned long standInClock, standInReads;
inline unsigned long micros() { return standInClock += 1000; }
inline unsigned long millis() { return micros() / 1000; }
inline void delay(unsigned long) {}
inline void pinMode(int, int) {}
inline void digitalWrite(int, int) {}
inline bool isDigit(int c) { return isdigit(c); }
inline int analogRead(int) { return standInReads++ * 389 % 1024; }

struct {
  void begin(long) {}
  void setTimeout(long) {}
  explicit operator bool() { return true; }
  int peek() { return ungetc(getchar(), stdin); }
  int available() { return peek() != EOF; }
  int read() { return getchar(); }
  long parseInt() { long number; return scanf("%ld", &number) == 1 ? number : 0; }
  void write(uint8_t byte) { putchar(byte); }
  void print(const __FlashStringHelper *text) { fputs((const char *)text, stdout); }
  void print(char c) { putchar(c); }
  void print(int number) { printf("%d", number); }
  void print(long number) { printf("%ld", number); }
  void print(unsigned long number) { printf("%lu", number); }
  void print(double number, int digits) { printf("%.*f", digits, number); }
  void println() { puts(""); }
  template <class Value> void println(Value value) { print(value), println(); }
} Serial;

void setup();
void loop();

int main() {
  setup();
  for (int turn = 0; turn < LOOPS; turn++) loop();
}
