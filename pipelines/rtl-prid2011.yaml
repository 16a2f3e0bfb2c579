# The RTL paper on PRID2011, for a GPU. Give data= to say where it is unpacked.
recipe: paper
data: data/prid2011
out: runs/rtl-prid2011
