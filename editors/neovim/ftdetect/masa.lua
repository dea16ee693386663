vim.filetype.add({ extension = { masa = "masa" } })
