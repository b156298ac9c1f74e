"""From every NCP's candidate routes, through the RIB, to the chip's FIB."""
