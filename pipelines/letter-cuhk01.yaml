# The IDB-TCA letter on CUHK01. Give data= to say where it is unpacked.
recipe: lomo
data: data/cuhk01
out: runs/letter-cuhk01
