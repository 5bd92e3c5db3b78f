# Prints each panic of a test log on one line. A long one keeps its end, where an object has its status.
/ panicked at / { message = $0; open = 1; next }
open && /^(stack backtrace:|note: run with|$)/ {
  print (length(message) > 3000 ? substr(message, 1, 1000) " ... " substr(message, length(message) - 2000) : message)
  open = 0
}
open { $1 = $1; message = message " " $0 }
