"""The same maths in other libraries, to check and to time tagjax against."""
